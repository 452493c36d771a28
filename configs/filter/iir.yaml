# The paper's difference of two running means
part: iir
