# Set QIIME2_CHANNEL to the address of the 2026.10 distribution's released channel, from QIIME 2's installation guide.
# Then, from the root of this repository:
#   conda env create -n q2-taxoclass -f environment-files/q2-taxoclass-rachis-qiime2-2026.10.yml
channels:
  - ${QIIME2_CHANNEL}
  - conda-forge
  - bioconda
dependencies:
  - rachis-qiime2
  - pip
  - pip:
      - ..  # conda runs pip in this file's folder
