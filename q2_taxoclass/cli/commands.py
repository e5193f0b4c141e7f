"""The `taxoclass` command. Each of its commands reads its files, calls what the QIIME 2 action does, and writes."""

import atexit
import gc

import click

import q2_taxoclass
from q2_taxoclass.cli import abundance, classifying, evaluation, fitting, references, summaries
from q2_taxoclass.cli.running import as_message
from q2_taxoclass.runtime.progress import reporting


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120})
@click.version_option(q2_taxoclass.__version__)
@click.option("-q", "--quiet", is_flag=True, help="Print repairs and errors, but no progress.")
def main(quiet: bool) -> None:
    """Name the organisms behind amplicon reads.

    Sequences may be FASTA or FASTQ, compressed or not. Taxonomy and weights may be tables, and weights BIOM.
    Any input may be a .qza.
    """
    gc.set_threshold(100_000)  # Loading numba and reading records make many objects and next to no cycles.
    atexit.register(gc.freeze)  # Going through them again at exit would be a fifth of a short run.


@main.command("compile")
def compile_kernels() -> None:
    """Compile now what each first run would, for this and older processors. Run it when you build a container image."""
    from q2_taxoclass import compiling

    with as_message(), reporting():
        compiling.compile_kernels()


for _command in (
    references.get_named_reference,
    references.check_reference,
    references.extract_reads,
    fitting.fit,
    fitting.convert,
    classifying.classify,
    classifying.generate_class_weights,
    abundance.estimate_abundance,
    summaries.summarize,
    summaries.summarize_classification,
    evaluation.cross_validate,
    evaluation.evaluate_classification,
):
    main.add_command(_command)
