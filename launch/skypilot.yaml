# One run on any cloud. A managed job restarts it after preemption, and it resumes from the bucket.
#   sky jobs launch launch/skypilot.yaml --env BUCKET=s3://my-bucket --env CONFIG=mnli --num-nodes 2
name: robust-jax
workdir: .
num_nodes: 1

resources:
  accelerators: A100:1
  use_spot: true

envs:
  BUCKET: null
  CONFIG: null
  RUN: run

file_mounts:
  /runs:
    source: ${BUCKET}
    mode: MOUNT

setup: |
  pip install uv
  uv venv --allow-existing --python=3.12 ~/robust-jax
  uv pip install --python ~/robust-jax/bin/python '.[gcs,xlsx]' 'jax[cuda12]'

# Orbax renames folders on what it takes for a disk, and not every mount can: a gs:// BUCKET is used directly.
run: |
  case "$BUCKET" in gs://*) root=$BUCKET ;; *) root=/runs ;; esac
  ~/robust-jax/bin/robust-jax train "--config=$CONFIG" "--workdir=$root/$RUN" \
    "--coordinator=$(echo "$SKYPILOT_NODE_IPS" | head -n 1):20000" \
    "--processes=$(echo "$SKYPILOT_NODE_IPS" | wc -l)" "--process=$SKYPILOT_NODE_RANK"
