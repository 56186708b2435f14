# The paper's Table 1, on Ego4D.
# gazeflow ablate specs/paper/ego4d_horizon.yaml --set data.path=FOLDER
extends: ego4d.yaml
baselines: []
ablate:
  vary:
    mask.horizon: [0, 3, 5, 10, 15]
  seeds: [42, 123, 456]
