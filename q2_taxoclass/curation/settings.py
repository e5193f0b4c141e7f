"""The help of check-reference. QIIME 2 reads it at every start, so this module imports nothing."""

COVERAGE_HELP = "The species that are expected at your site. The report says which of them the reference can name."
CLEANED_HELP = "The taxonomy with each sure mislabel cut back to its last undisputed rank. The fit actions take it."
