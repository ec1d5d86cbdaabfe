# CoreWeave's hot object storage, which has no fees for transfers
medium: remote
stored_as: objects
slowest_read_bandwidth: 5 GB/s
usd_per_gb_month: 0.06
source: "CoreWeave's price list, read in December 2026; rates and latency: assumptions"
