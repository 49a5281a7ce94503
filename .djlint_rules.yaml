- rule:
    name: T900
    message: An element of class "text" shows its white space. Keep its content on the line of its tag, in a span if need be.
    flags: re.DOTALL
    patterns:
      - class="(?:[^"]* )?text(?:[ {][^"]*)?"[^<>]*>\n
