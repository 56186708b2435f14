# gazeflow run specs/paper/ego4d.yaml --set data.path=FOLDER
extends: egtea.yaml
data: ego4d
mask: {horizon: 10}
train: {epochs: 15}
