#!/usr/bin/env bash
# Installs into .peers the programs that tests talk to: Node 22, the official conformance suite,
# the other SDKs and the reference servers. Needs micromamba.
# Versions are exact, since tests assert what these programs list and print.
set -euo pipefail
cd "$(dirname "$0")/.."
peers=$PWD/.peers

[ -x "$peers/node/bin/node" ] || micromamba create -q -y -p "$peers/node" -c conda-forge 'nodejs=22'

mkdir -p "$peers/npm"
PATH="$peers/node/bin:$PATH" npm install --prefix "$peers/npm" --silent --no-audit --no-fund \
  @modelcontextprotocol/conformance@0.2.0-alpha.12 \
  @modelcontextprotocol/client@2.6.0 \
  @modelcontextprotocol/inspector@2.12.0 \
  @modelcontextprotocol/server-everything@2026.8.31 \
  @modelcontextprotocol/server-filesystem@2026.8.31 \
  @modelcontextprotocol/server-memory@2026.8.31 \
  @modelcontextprotocol/server-sequential-thinking@2026.8.31

# The 1.x SDK cannot share an environment with the 2.x SDK that the tests import.
[ -x "$peers/sdk1/bin/python" ] || python3 -m venv "$peers/sdk1"
"$peers/sdk1/bin/python" -m pip install -q mcp==1.30.0 mcp-server-{fetch,git,time}==2026.10.10
