"""The page that `kvworth serve` opens."""
