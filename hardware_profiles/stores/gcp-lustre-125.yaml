# Google Cloud Managed Lustre, 125 MB/s for each TiB
medium: remote
stored_as: files
step: 72000 GiB
bandwidth_per_tib: 125 MB/s
usd_per_gb_month: 0.135041773  # $0.145 a GiB-month
source: "Google Cloud's price list, read in December 2026; latency: assumption"
