# The paper's mask looks ahead in every layer. Does a teacher that sees exactly the horizon do as well?
extends: ego.yaml
ablate:
  variants:
    causal: {mask: causal}
    lookahead: {mask: {type: lookahead, horizon: 3}}
    exact_horizon: {mask: {type: exact_horizon, horizon: 3}}
  seeds: [42, 123, 456]
