published: the benchmarks of sgl-project/sglang-jax and AI-Hypercomputer/tpu-recipes (Apache 2.0)
rules:
  - why: The mean lengths are close to the stated ones.
    where: {flag: 'mean_input_\d+_output_\d+'}
    replace: {flag: ""}
  - why: These TTFTs come from runs that only prefill, or whose prompts are short, so the scheduler matters little.
    where: {engine: sglang-jax}
    assume: {compare_ttft: mean}
