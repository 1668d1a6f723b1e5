"""Sets up .venv, generates bindings into build/demo, and has a client call a server through them."""

from environment import ROOT, prepare, run

if __name__ == "__main__":
    prepare(for_tests=False)
    run("-m", "mcploom_codegen", "generate", "--out", "build/demo", "--package", "demo_protocol")
    run(ROOT / "scripts" / "demo_calls.py", PYTHONPATH=str(ROOT / "build" / "demo"))
