"""The generator, the diff, the scaffolder and the command line."""
