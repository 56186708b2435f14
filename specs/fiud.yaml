# FIUD on generated faces, with every baseline. It downloads ResNet-18's weights and nothing else.
recipe: fiud
data: synthetic_faces            # or {type: face_table, path: labels.csv}
factors: [illumination, sharpness, geometry, head_pose, eyes, iris]
teacher: lightgbm                # or {type: catboost, depth: 4}
student: {type: timm, model: resnet18.tv_in1k, stages: 3, size: 80}   # for the whole backbone, stages: null
train: {epochs: 3}
distillation: {stage1: {epochs: 1}, stage2: {epochs: 2}}
baselines: [nll, mc_dropout, ensemble]
metrics: [angular_error, spearman, ause, kept_error]
seed: 42
