"""TensorRT-LLM. It follows its documentation, and has not been checked against the product."""
