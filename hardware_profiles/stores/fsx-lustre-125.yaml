# Amazon FSx for Lustre, 125 MB/s for each TiB
medium: remote
stored_as: files
min_capacity: 1200 GiB
step: 2400 GiB
bandwidth_per_tib: 125 MB/s
usd_per_gb_month: 0.135041773  # $0.145 a GiB-month
source: "AWS's price list, read in December 2026; the step and the latency: assumptions"
