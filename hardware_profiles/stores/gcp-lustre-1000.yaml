# Google Cloud Managed Lustre, 1000 MB/s for each TiB
medium: remote
stored_as: files
step: 9000 GiB
bandwidth_per_tib: 1000 MB/s
usd_per_gb_month: 0.558793545  # $0.6 a GiB-month
source: "Google Cloud's price list, read in December 2026; latency: assumption"
