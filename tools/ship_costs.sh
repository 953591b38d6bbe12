#!/usr/bin/env bash
# Replaces what models/costs.db has of this machine's GPU with a survey and the zoo. A database given as the argument
# is tuned in and kept. If it exists it gets no survey, so that an interrupted run can go on.
set -euo pipefail
cd "$(dirname "$0")/.."
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
db=${1:-$scratch/costs.db}
opcost=${OPCOST:-build/bin/opcost}
tune() { "$opcost" tune --db "$db" --top 0 "$@" >/dev/null; }
sql() { python3 -c 'import sqlite3, sys; sqlite3.connect(sys.argv[1]).executescript(sys.stdin.read())' "$1"; }

# Two GPUs with surveys of this length stay under 10 MB.
[[ -e $db ]] || "$opcost" survey --db "$db" --no-shipped --time-limit 150s
for mode in train infer; do tune models/*.yaml --mode "$mode" --effort quick --layout nhwc; done
for mode in train infer; do tune models/*.yaml --mode "$mode" --effort quick; done
for optimizer in sgd adam; do tune models/*.yaml --optimizer "$optimizer" --effort quick; done

cp "$db" "$scratch/new.db"
cp models/costs.db "$scratch/shipped.db"
sql "$scratch/shipped.db" <<SQL
ATTACH '$scratch/new.db' AS new;
DELETE FROM main.environments WHERE gpu IN (SELECT gpu FROM new.environments);
DELETE FROM main.tunings WHERE environment NOT IN (SELECT id FROM main.environments);
DELETE FROM main.measurements WHERE tuning NOT IN (SELECT id FROM main.tunings);
SQL
"$opcost" merge "$scratch/new.db" --db "$scratch/shipped.db" >/dev/null
sql "$scratch/shipped.db" <<'SQL'
DELETE FROM tunings WHERE id NOT IN (SELECT id FROM current_tunings);
DELETE FROM problems WHERE id NOT IN (SELECT problem FROM tunings);
UPDATE tunings SET origin = 'shipped';
-- Keep what wins under some limit, cuDNN's first picks, and every algorithm of a recurrent layer.
DELETE FROM measurements AS m
WHERE tuning NOT IN (SELECT id FROM tunings)
   OR NOT first_pick AND algorithm NOT LIKE 'cudnn-rnn:%' AND EXISTS (
        SELECT 1 FROM measurements b
        WHERE b.tuning = m.tuning AND b.failure IS NULL AND (m.failure IS NOT NULL
           OR b.time_us < m.time_us AND b.workspace_bytes <= m.workspace_bytes
              AND (b.notes NOT LIKE '%nondeterministic%' OR m.notes LIKE '%nondeterministic%')));
VACUUM;
SQL
cp "$scratch/shipped.db" models/costs.db
