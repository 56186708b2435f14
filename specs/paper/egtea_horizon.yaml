# The paper's Table 1, on EGTEA Gaze+.
# gazeflow ablate specs/paper/egtea_horizon.yaml --set data.path=FOLDER
extends: egtea.yaml
baselines: []
ablate:
  vary:
    mask.horizon: [0, 3, 5, 10, 15]
  seeds: [42, 123, 456]
