# Which global-local focusing? The paper's Table 5, scaled down, and none at all.
extends: ego.yaml
ablate:
  vary:
    glf: [dot, cross_attention, none]
  seeds: [42, 123, 456]
