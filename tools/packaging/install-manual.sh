#!/bin/sh
# Puts every page of the manual in FOLDER, and the examples below it. Run it in the checkout.
set -eu

folder=$1
install -D -m 644 -t "$folder" README.md CHANGELOG.md docs/*.md docs/*.svg docs/vectors.json
# A link to the source code has nowhere to lead, so only its text stays.
sed -E -i -e 's,]\(docs/,](,g' -e 's,]\(\.\./configs,](examples,g' \
    -e 's,]\(\.\./([A-Z]+\.md),](\1,g' -e 's,\[([^]]*)]\(\.\./[^)]*\),\1,g' "$folder"/*.md
# By name, so that a key which someone has left beside an example stays out.
(cd configs && find . -name '*.toml' -o -name '*.csv' -o -name '*.yml') | while read -r example; do
    install -D -m 644 "configs/$example" "$folder/examples/$example"
done
