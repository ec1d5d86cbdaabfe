"""The settings of each product: vLLM, SGLang, TensorRT-LLM and LMCache.

In these modules, `read` functions import a product's settings into a scenario, and `write`
functions export a scenario as the product's settings. A `flags.json` lists the flags that the
product's own parser accepts.
"""
