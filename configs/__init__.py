"""The bundled YAML files, installed as ``qgnn.configs``."""
