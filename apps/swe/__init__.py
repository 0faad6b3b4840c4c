"""The shallow-water benchmark: Sadourny's scheme on a doubly periodic C grid."""
