#!/usr/bin/env bash
# The training runs behind docs/results.md.
# Usage: benchmarks/results.sh REAL_DATA, a folder with how2-videos, how2-text and clips.
set -euo pipefail
data=${1:?name the folder of real data}
mmsum() { "$(dirname "$0")/../launch/run.sh" "$@"; }

for table in 2 4; do
  mmsum --mode=table --config="configs/tables/mfn_table$table.py" --seeds=0,1,2 \
    --config.train.epochs=6
done

mmsum --config=configs/mfn_trm.py:small --corpus_dir="$data/how2-videos" \
  --workdir=runs/videos --config.train.steps=400 --split=train --checkpoint=last

for system in mfn_trm mfn_rnn; do
  run=runs/clips/$system
  mmsum --config="configs/$system.py:small" --corpus_dir="$data/clips" --workdir="$run" --profile=how2
  mmsum --mode=eval --workdir="$run" --visual=swapped --profile=how2
  mmsum --mode=compare --workdirs="$run,$run/eval/test-swapped" --metrics=rouge1,rouge2
done
mmsum --config=configs/baselines/lead.py --config.model.words=99 --corpus_dir="$data/clips" \
  --workdir=runs/clips/lead --profile=how2

for system in pg nearest; do
  mmsum --config="configs/baselines/$system.py:small" --corpus_dir="$data/how2-text" \
    --workdir="runs/how2-text/$system"
done
