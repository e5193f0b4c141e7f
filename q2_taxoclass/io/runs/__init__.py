"""From what a sequencer or a demultiplexer wrote to each sample's reads. docs/samples.md lists the layouts."""
