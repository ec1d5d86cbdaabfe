# CoreWeave's distributed file storage, which has no fees for transfers
medium: remote
stored_as: files
slowest_read_bandwidth: 5 GB/s
usd_per_gb_month: 0.07
source: "CoreWeave's price list, read in December 2026; rates and latency: assumptions"
