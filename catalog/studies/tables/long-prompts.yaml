published: the guides and the blog of llm-d, and docs/performance-lab in gpustack/gpustack (Apache 2.0)
rules:
  - why: Two published series of the same prefills differ by 10 to 22%. The other flags are of lengths and sizes that the rows have corrected.
    where: {source: '(llm-d|gpustack):.*'}
    assume: {noise: 0.1}
    replace: {flag: ""}
  - why: That is the catalog's name for it.
    where: {source: 'gpustack:.*', hardware: a100-sxm}
    replace: {hardware: a100-80gb}
  - why: MXFP4 has four bits.
    where: {weight_dtype: mxfp4}
    replace: {weight_dtype: fp4}
  - why: The catalog lacks this model.
    where: {source: 'gpustack:.*', model: 'glm-4\.6'}
    skip: true
