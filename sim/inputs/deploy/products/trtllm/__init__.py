"""TensorRT-LLM. This code follows its documentation, and was not checked against the product."""
