# Google Cloud Managed Lustre, 500 MB/s for each TiB
medium: remote
stored_as: files
step: 18000 GiB
bandwidth_per_tib: 500 MB/s
usd_per_gb_month: 0.316649675  # $0.34 a GiB-month
source: "Google Cloud's price list, read in December 2026; latency: assumption"
