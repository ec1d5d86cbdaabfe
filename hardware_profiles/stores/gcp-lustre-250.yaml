# Google Cloud Managed Lustre, 250 MB/s for each TiB
medium: remote
stored_as: files
step: 36000 GiB
bandwidth_per_tib: 250 MB/s
usd_per_gb_month: 0.195577741  # $0.21 a GiB-month
source: "Google Cloud's price list, read in December 2026; latency: assumption"
