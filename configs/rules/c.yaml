# vuleval's own Semgrep rules, so that the method runs offline. They are neither VulEval's nor the Semgrep
# registry's, and were not tuned on any dataset: their scores say little about Semgrep with other rules.
rules:
  - id: unbounded-read
    languages: [c, cpp]
    severity: ERROR
    message: Reads input of any length into a buffer.
    metadata: {cwe: CWE-120}
    pattern-either:
      - pattern: gets(...)
      - patterns:
          - pattern-either:
              - pattern: scanf($FORMAT, ...)
              - pattern: fscanf($FROM, $FORMAT, ...)
              - pattern: sscanf($FROM, $FORMAT, ...)
          - metavariable-regex: {metavariable: $FORMAT, regex: '.*%[s\[]'}

  - id: unbounded-copy
    languages: [c, cpp]
    severity: WARNING
    message: Copies a string of unknown length.
    metadata: {cwe: CWE-120}
    patterns:
      - pattern-either:
          - pattern: strcpy($TO, $FROM)
          - pattern: strcat($TO, $FROM)
      - pattern-not: $COPY($TO, "...")

  - id: unbounded-format
    languages: [c, cpp]
    severity: WARNING
    message: Formats into a buffer without a limit.
    metadata: {cwe: CWE-787}
    pattern-either:
      - pattern: sprintf(...)
      - pattern: vsprintf(...)

  - id: variable-format
    languages: [c, cpp]
    severity: ERROR
    message: The format is not a literal, and nothing follows it.
    metadata: {cwe: CWE-134}
    patterns:
      - pattern-either:
          - pattern: printf($FORMAT)
          - pattern: fprintf($TO, $FORMAT)
          - pattern: snprintf($TO, $SIZE, $FORMAT)
          - pattern: syslog($LEVEL, $FORMAT)
      - metavariable-regex: {metavariable: $FORMAT, regex: '[^"]*\Z'}

  - id: variable-command
    languages: [c, cpp]
    severity: ERROR
    message: Runs a shell command that is not a literal.
    metadata: {cwe: CWE-78}
    patterns:
      - pattern-either:
          - pattern: system(...)
          - pattern: popen(...)
      - pattern-not: $RUN("...", ...)

  - id: product-as-size
    languages: [c, cpp]
    severity: WARNING
    message: The size of an allocation is a product, which may wrap.
    metadata: {cwe: CWE-190}
    pattern-either:
      - pattern: malloc($A * $B)
      - pattern: realloc($OLD, $A * $B)

  - id: variable-stack-allocation
    languages: [c, cpp]
    severity: WARNING
    message: Takes memory from the stack, with no way to fail.
    metadata: {cwe: CWE-770}
    pattern: alloca(...)

  - id: freed-twice
    languages: [c, cpp]
    severity: ERROR
    message: Frees a pointer again without setting it in between.
    metadata: {cwe: CWE-415}
    patterns:
      - pattern: |
          free($POINTER);
          ...
          free($POINTER);
      - pattern-not: |
          free($POINTER);
          ...
          $POINTER = $VALUE;
          ...
          free($POINTER);

  - id: variable-copy-length
    languages: [c, cpp]
    severity: INFO
    message: The length of a copy is neither a number nor a sizeof.
    metadata: {cwe: CWE-119}
    patterns:
      - pattern-either:
          - pattern: memcpy($TO, $FROM, $LENGTH)
          - pattern: memmove($TO, $FROM, $LENGTH)
      - metavariable-regex: {metavariable: $LENGTH, regex: '(?!sizeof\b|\d\w*\Z)'}

  - id: guessable-temporary-file
    languages: [c, cpp]
    severity: WARNING
    message: Another process can create this file first.
    metadata: {cwe: CWE-377}
    pattern-either:
      - pattern: mktemp(...)
      - pattern: tmpnam(...)
      - pattern: tempnam(...)
