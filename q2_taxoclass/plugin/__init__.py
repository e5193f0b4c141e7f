"""Actions, formats and usage examples: with `plugin_setup`, the only code that imports QIIME 2."""
