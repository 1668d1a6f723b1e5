from mcploom_codegen.cli import main

main(prog_name="mcploom")
