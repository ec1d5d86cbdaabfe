"""Conformance tests, which compare kvworth with the real vLLM, SGLang and LMCache on a CPU.

docs/accuracy.md has the method and the results.
"""
