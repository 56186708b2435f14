# FIUD as its paper describes it, at full size.
# gazeflow run specs/paper/eth_xgaze.yaml --set data.path=FOLDER
# The paper gives neither the gaze model's training, nor the stages' learning rates, nor the auxiliary weight.
recipe: fiud
data: eth_xgaze
student: {type: timm, model: resnet18.tv_in1k, size: 224}
teacher: lightgbm
train: {epochs: 25, batch_size: 128, lr: 1.0e-4, weight_decay: 1.0e-5, warmup_epochs: 1}
distillation:
  stage1: {epochs: 20, lr: 3.0e-4, backbone_lr: 1.0e-4}
  stage2: {epochs: 50, lr: 1.0e-4, backbone_lr: 1.0e-5}
  # `gaze: 0` gives equations 8 and 9 as printed, which move the backbone from under the gaze head.
  loss: {gaze: 1, distill: 0.5, rank: 0.3, margin: 0.1, auxiliary: 0.1, rank_errors: 0, likelihood: 0, unit_deg: 10}
  degraded_copies: 0
  model_factors: false
  without_face: drop
baselines: [nll, {type: mc_dropout, passes: 30}, {type: ensemble, members: 5}]
metrics: [angular_error, spearman, ause]
