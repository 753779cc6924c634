#!/bin/sh
# Passes only if the model fits the board when full and gives the right labels today.
#
#   examples/release_gate.sh parts.ecl test/ evidence/
#
# Exit code 0: ship it. 3: a limit is not met. Anything else: it could not be judged.
set -eu
[ $# -eq 3 ] || { echo "usage: $0 MODEL TEST_FOLDER EVIDENCE_FOLDER" >&2; exit 2; }
model=$1 images=$2 evidence=$3
mkdir -p "$evidence"

# Both checks always run, so that one attempt shows everything that is wrong.
fits=0 good=0
edge-cl report "$model" --json >"$evidence/memory.json" \
    --max-flash "${MAX_FLASH:-4MiB}" \
    --max-ram "${MAX_RAM:-160MiB}" || fits=$?

edge-cl evaluate "$model" "$images" --json >"$evidence/accuracy.json" \
    --html "$evidence/accuracy.html" \
    --csv "$evidence/classes.csv" \
    --min-correct "${MIN_CORRECT:-85%}" \
    --max-wrong "${MAX_WRONG:-2%}" \
    --min-accuracy "${MIN_ACCURACY:-95%}" \
    --min-class-accuracy "${MIN_CLASS_ACCURACY:-85%}" \
    --min-accepted "${MIN_ACCEPTED:-85%}" \
    --min-rejected "${MIN_REJECTED:-80%}" || good=$?

[ $fits -eq 0 ] || exit $fits
[ $good -eq 0 ] || exit $good
echo "passed; the evidence is in $evidence"
