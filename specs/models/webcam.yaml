# The bundled model. Its weights see rendered heads alone. Columbia's validation people set only its expected error,
# its cone and its limit of novelty.
#   gazeflow run specs/models/webcam.yaml --set data.path=ICT-FaceKit --set calibration_data.path=COLUMBIA/labels.csv
recipe: fiud
data:
  type: rendered_faces
  people: 8000
  images_per_person: 4
  degrade: {blur: 0.02, dark: 0.03, occlusion: 0.02, low_resolution: 0.02}   # What the teacher learns faults from.
calibration_data: {type: face_table, cohort: columbia}
split: {val: 0.02, test: 0.02}
student: {type: convnet, inputs: [{type: eyes, width: 160, height: 48}], standardise: true, gaze_dropout: 0.05}
teacher: {type: lightgbm, trees: 100}
train: {epochs: 28, batch_size: 64, lr: 0.004, weight_decay: 0.1, warmup_epochs: 1}
augment:
  shift: 0.03
  zoom: 0.08
  degrade: {blur: 0.02, dark: 0.03, occlusion: 0.05, low_resolution: 0.04, eyelids: 0.01}
distillation:
  stage1: {epochs: 0}
  stage2: {epochs: 2, lr: 0.002, backbone_lr: 0.0002}
  degraded_copies: 0
baselines: []
fast_paths: [onnx_half]   # A full second copy of the weights would double the size.
