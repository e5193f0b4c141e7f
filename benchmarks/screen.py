"""The share of real reads and of junk that pass the screen, for our own models and for converted stock ones."""

import harness
import numpy as np

from q2_taxoclass import NaiveBayesClassifier
from q2_taxoclass.core.sequences import Sequences, encode
from q2_taxoclass.locate.pooled_screen import PooledScreen


def main() -> None:
    options = harness.parser(__doc__).parse_args()
    rng = np.random.default_rng(1)
    random = ["".join(bases) for bases in rng.choice(list("ACGT"), (5000, 250))]
    v1_v2 = [bases[30:280] for bases in list(harness.reference(options, "genes")[0].values())[::20]]
    its = list(harness.load(options.data / "unite-its1/query.qza").values())
    harness.header("Reference", "Screen", "Held-out reads", "Right strand", "Random", "16S V1-V2", "The other marker")
    for name in harness.FILES:
        sequences, labels = harness.reference(options, name)
        if name == "unite-its1":
            real, other = its, list(harness.load(options.data / "gg97-v4/reads-20k.fasta.gz").values())
        else:
            sequences, held = harness.hold_out(sequences, 5)
            real, other = list(held.values()), its
        model = NaiveBayesClassifier(n_jobs=2).fit(sequences, labels).model
        pooled = PooledScreen.fit(7, *(model.arrays[key] for key in ("starts", "buckets", "counts")))
        for title, screen in ("ours", model.screen), ("converted", pooled):
            results = [
                screen.inspect(Sequences.pack(map(encode, reads)).with_breaks())
                for reads in (real, random, v1_v2, other)
            ]
            shares = [(evidence > 0).mean() for _, evidence in results]
            shares.insert(1, 1 - results[0][0][results[0][1] > 0].mean())
            harness.row(name, title, *(f"{share:.2%}" for share in shares))


if __name__ == "__main__":
    main()
