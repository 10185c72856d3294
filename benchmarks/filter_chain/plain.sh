#!/bin/bash
# Pythia to Delphes with no filter. Keeps the records, and each program's CPU time.
# usage: plain.sh ENVIRONMENT FOLDER/NAME EVENTS SEED
set -euo pipefail
folder=$(dirname "$2")
export PYTHIA8DATA=$1/share/Pythia8/xmldoc
(cat "$folder/chain.tcl"; echo "set RandomSeed $4") > "$2.tcl"
{ time -p "$folder/pythia_to_hepmc" "$(dirname "$0")/ttbar.cmnd" "$3" "$4"; } 2> "$2.pythia.time" |
  "$1/bin/zstd" -1 -qfo "$2.hepmc3.zst"
rm -f "$2.partial"
"$1/bin/zstd" -dc "$2.hepmc3.zst" |
  { time -p "$1/bin/DelphesHepMC3" "$2.tcl" "$2.partial" - > /dev/null 2>&1; } 2> "$2.delphes.time"
mv "$2.partial" "$2.root"
