# Which temporal block? The paper's Table 6, scaled down.
extends: ego.yaml
ablate:
  vary:
    temporal: [gru, joint, divided]
  reference: divided
  seeds: [42, 123, 456]
