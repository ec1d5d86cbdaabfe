# Amazon S3 Express One Zone
medium: remote
stored_as: objects
latency: 10 ms
slowest_read_bandwidth: 5 GB/s
usd_per_gb_month: 0.11
usd_per_gb_written: 0.0032
usd_per_gb_read: 0.0006
usd_per_million_writes: 1.13
usd_per_million_reads: 0.03
source: "AWS's price list, read in December 2026; rates and latency: assumptions"
