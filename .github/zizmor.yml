rules:
  unpinned-uses:
    config:
      policies:
        # GitHub's own actions go by tag. OWNER stands for wherever this repository is kept.
        actions/*: ref-pin
        OWNER/fairgate/*: ref-pin
        "*": hash-pin
  self-repository:
    # It asks for `uses: $/`, which actionlint 1.7.12 refuses.
    ignore: [example.yml]
