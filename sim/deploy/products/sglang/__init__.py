"""SGLang and HiCache."""
