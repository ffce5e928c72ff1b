// Link schedules and variants with this to make a generator program for the CPU targets.
namespace halation::cpu {
int generate(int argc, char **argv);  // in library.h, which takes seconds to parse
}

int main(int argc, char **argv) { return halation::cpu::generate(argc, argv); }
