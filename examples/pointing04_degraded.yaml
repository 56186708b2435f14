# The default method against the paper's form, on degraded crops of Pointing'04. `clean` and `unseen` take the
# same crops before degradation; `unseen` then spoils them in ways that training never sees.
#   gazeflow ablate examples/pointing04_degraded.yaml --set data.path=DEGRADED/labels.csv \
#     --set test_data.clean.path=CLEAN/labels.csv --set test_data.unseen.path=CLEAN/labels.csv
extends: pointing04.yaml
data: {crop: none}
test_data:
  clean: {type: face_table, crop: none}
  unseen:
    type: face_table
    crop: none
    degrade: {blur: 0, dark: 0, occlusion: 0, low_resolution: 0, motion_blur: 0.3, glare: 0.3, compression: 0.3}
ablate:
  variants:
    default: {}
    paper: {distillation.degraded_copies: 0, baselines: []}
  seeds: [1, 2, 3]
