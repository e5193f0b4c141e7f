# This file needs no clone of the repository, so conda can read it from its URL. Set two variables first:
#   QIIME2_CHANNEL  the address of the 2026.10 distribution's released channel, from QIIME 2's installation guide
#   TAXOCLASS_REPO  the address of this repository, as you would give it to `git clone`
# Then:
#   conda env create -n q2-taxoclass -f URL_OF_THIS_FILE
channels:
  - ${QIIME2_CHANNEL}
  - conda-forge
  - bioconda
dependencies:
  - rachis-qiime2
  - pip
  - pip:
      - git+${TAXOCLASS_REPO}
