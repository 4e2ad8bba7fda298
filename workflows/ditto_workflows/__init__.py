"""The bundled Loops and Graphs, a subpackage for each family."""
