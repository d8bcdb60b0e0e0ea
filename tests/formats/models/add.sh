#!/usr/bin/env bash
# Stores one more sample: add.sh NAME ESTIMATOR [flags of `latentkit fit`]...
set -euo pipefail
cd "$(dirname "$0")"
name=${1:?usage: add.sh NAME ESTIMATOR [flags of latentkit fit]}
estimator=$2
shift 2
if [ -e "$name.json" ]; then
    echo "$name.json exists, and a stored sample is never replaced" >&2
    exit 1
fi
latentkit=${LATENTKIT:-../../../target/debug/latentkit}
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
"$latentkit" fit "$estimator" data.csv --no-figures --out "$scratch" "$@"
"$latentkit" transform "$scratch/model.json" rows.csv >"$scratch/new.csv"
cp "$scratch/new.csv" "$name.scores.csv"
cat "$scratch/model.json" >"$name.json"
