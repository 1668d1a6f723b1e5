#!/usr/bin/env bash
# Installs into .peers the programs that tests talk to: Node 22, the official conformance suite,
# the other SDKs and the reference servers. Needs micromamba.
set -euo pipefail
cd "$(dirname "$0")/.."
peers=$PWD/.peers

[ -x "$peers/node/bin/node" ] || micromamba create -q -y -p "$peers/node" -c conda-forge 'nodejs=22'

mkdir -p "$peers/npm"
PATH="$peers/node/bin:$PATH" npm install --prefix "$peers/npm" --silent --no-audit --no-fund \
  @modelcontextprotocol/conformance@0.2.0-alpha.12 \
  @modelcontextprotocol/client@2 \
  @modelcontextprotocol/inspector \
  @modelcontextprotocol/server-everything \
  @modelcontextprotocol/server-filesystem \
  @modelcontextprotocol/server-memory \
  @modelcontextprotocol/server-sequential-thinking

# The 1.x SDK cannot share an environment with the 2.x SDK that the tests import.
[ -x "$peers/sdk1/bin/python" ] || python3 -m venv "$peers/sdk1"
"$peers/sdk1/bin/python" -m pip install -q 'mcp>=1.20,<2' mcp-server-fetch mcp-server-git mcp-server-time
