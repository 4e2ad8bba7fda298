"""The bundled families."""
