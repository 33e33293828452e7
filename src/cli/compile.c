// `redpoll compile`: writes an object file and a C header.
#include <inttypes.h>

#include "base/escape.h"
#include "cli/files.h"
#include "cli/object.h"
#include "ir/visit.h"
#include "read/scanner.h"

static struct {
  const char *output, *header, *name;
  rp_target target; // Nameless unless chosen.
  rp_object_format format;
} settings = {
#ifdef __APPLE__
    .format = RP_OBJECT_MACH_O,
#else
    .format = RP_OBJECT_ELF,
#endif
};

static void take_format(const rp_invocation *in, const rp_option *option, const char *text) {
  static const char *const names[] = {[RP_OBJECT_ELF] = "elf", [RP_OBJECT_MACH_O] = "mach-o"};
  (void)option;
  settings.format = (rp_object_format)RP_CHOOSE(in, text, names);
}

static const rp_option options[] = {
    {"-o --output", "FILE", "the object file", rp_take_string, &settings.output},
    {"--header", "FILE", "the header (default: the object file's path, with .h)", rp_take_string,
     &settings.header},
    {"--name", "NAME", "the function (default: the object file's name)", rp_take_string,
     &settings.name},
    {"--isa", "NAME", "the instruction set, which this machine need not have", rp_take_isa,
     &settings.target},
    {"--object-format", "NAME", "elf for Linux, or mach-o for macOS (default: this system's)",
     take_format},
    {NULL},
};

// Other types travel as their bits.
static const char *c_type(rp_arena *arena, rp_element element) {
  rp_element part = rp_real_element(element);
  if (part == RP_F32 || part == RP_F64) return part == RP_F32 ? "float" : "double";
  if (element == RP_I1) return "bool";
  return rp_format(arena, "%sint%d_t",
                   rp_is_signed(element) && rp_element_bits(element) >= 8 ? "" : "u",
                   8 * rp_element_bytes(element));
}

typedef struct {
  const char *role; // "argument" or "result".
  const char *qualifier;
  const rp_port *ports;
  size_t count;
} side;

static void append_sizes(rp_text *out, const char *name, side s) {
  for (size_t i = 0; i < s.count; i++) {
    const rp_shape *shape = &s.ports[i].shape;
    rp_append(out, "#define %s_%s%zu_count %" PRId64 " // %s\n", name, s.role, i,
              shape->size_bytes / rp_element_bytes(rp_real_element(shape->element)),
              rp_shape_describe(shape).text);
  }
}

static void append_table(rp_text *out, side s) {
  rp_append(out, "  %svoid *const %ss[] = {", s.qualifier, s.role);
  for (size_t i = 0; i < s.count; i++) rp_append(out, "%s%s%zu", i ? ", " : "", s.role, i);
  rp_append(out, s.count ? "};\n" : "0};\n");
}

// Nothing that the program names reaches the header, but for types.
static void append_header(rp_text *out, const char *name, const rp_program *program,
                          const char *isa) {
  side sides[] = {{"argument", "const ", program->parameters, program->parameter_count},
                  {"result", "", program->results, program->result_count}};
  rp_append(
      out,
      "// Written by redpoll " RP_VERSION " for %s. Link with the object file, and with the\n"
      "// runtime that `redpoll runtime-path` names and -lm -lpthread.\n"
      "#ifndef REDPOLL_PROGRAM_%s\n#define REDPOLL_PROGRAM_%s\n\n"
      "#include <stdbool.h>\n#include <stdint.h>\n\n"
      "#ifdef __cplusplus\nextern \"C\" {\n#endif\n\n"
      "// The arrays' lengths. They are row-major unless an order, minor to major, is shown.\n",
      isa, name, name);
  for (size_t k = 0; k < 2; k++) append_sizes(out, name, sides[k]);
  rp_append(
      out,
      "\nextern const char %s_code[], %s_image[];\nextern void *%s_state;\n"
      "int redpoll_call(const void *, const void *, void **, const void *const *, void *const *);\n"
      "const char *redpoll_error(void);\n\n"
      "// Returns 0, or else a code; redpoll_error() then has this thread's message. A result may\n"
      "// overlap no other array. Any number of threads may call at once.\n"
      "static inline int %s(",
      name, name, name, name);
  size_t listed = 0;
  for (const side *s = sides; s < sides + 2; s++)
    for (size_t i = 0; i < s->count; i++)
      rp_append(out, "%s\n    %s%s *%s%zu", listed++ ? "," : "", s->qualifier,
                c_type(out->arena, s->ports[i].shape.element), s->role, i);
  rp_append(out, listed ? ") {\n" : "void) {\n");
  for (size_t k = 0; k < 2; k++) append_table(out, sides[k]);
  rp_append(out,
            "  return redpoll_call(%s_code, %s_image, &%s_state, arguments, results);\n}\n\n"
            "#ifdef __cplusplus\n}\n#endif\n#endif\n",
            name, name, name);
}

static const char *without_extension(rp_arena *arena, const char *path) {
  const char *slash = strrchr(path, '/'), *base = slash ? slash + 1 : path,
             *dot = strrchr(base, '.');
  return dot && dot > base ? rp_format(arena, "%.*s", (int)(dot - path), path) : path;
}

static const char *function_name(const rp_invocation *in) {
  static const char reserved[] =
      "auto bool break case char class const continue default delete do double else enum extern "
      "false float "
      "for goto if inline int long main new operator register restrict return short signed sizeof "
      "static "
      "struct switch template this true typedef union unsigned void volatile while";
  enum { LONGEST_NAME = 200 };
  const char *stem = without_extension(in->arena, settings.output), *slash = strrchr(stem, '/');
  const char *wanted = settings.name ? settings.name : slash ? slash + 1 : stem;
  rp_text name = {.arena = in->arena};
  rp_append_identifier(&name, rp_bytes_of(wanted), LONGEST_NAME);
  if (!rp_is_letter(*name.data) || rp_is_among(name.data, reserved) ||
      (settings.name && strcmp(name.data, wanted) != 0))
    rp_fail_usage(in, "'%s' cannot name a C function, so give another with --name", wanted);
  return name.data;
}

static void refuse_custom_call(const rp_node *node, void *arena) {
  if (node->op == RP_OP_CUSTOM_CALL)
    rp_fail_at(arena, node, RP_UNIMPLEMENTED, "an object file cannot call @%.*s",
               RP_SPAN(node->attrs->custom_call.target));
}

static void compile(rp_invocation *in) {
  rp_arena *arena = in->arena;
  if (!settings.output) rp_fail_usage(in, "compile needs -o");
  const char *name = function_name(in);
  const char *header_path =
      settings.header ? settings.header
                      : rp_format(arena, "%s.h", without_extension(arena, settings.output));
  if (!strcmp(header_path, settings.output))
    rp_fail_usage(in, "the header and the object file need two paths");
  if (in->file &&
      (rp_is_same_file(in->file, settings.output) || rp_is_same_file(in->file, header_path)))
    rp_fail_usage(in, "the output would overwrite %s", in->file);
  rp_compiler *compiler = &in->compiler;
  compiler->runs_here = false;
  if (settings.target.name) compiler->target = settings.target;
  if (compiler->target.isa == RP_ISA_NONE) rp_fail_usage(in, "compile needs --isa here");
  // The object names only its instruction set, so it may need no extension of that.
  compiler->target.narrow_dots = rp_target_for(compiler->target.isa).narrow_dots;
  compiler->options.is_profiled = compiler->options.names_code = false;

  rp_module *module = rp_read_operand_module(in);
  if (rp_replica_count(module) * rp_partition_count(module) > 1)
    rp_fail(arena, RP_UNIMPLEMENTED,
            "an object file runs on one device, but this program needs several");
  rp_program *program;
  rp_status status = rp_compile_module(compiler, module, &program);
  if (status) rp_throw(arena, status);
  rp_visit_module(module, refuse_custom_call, arena);
  rp_text object = {.arena = arena}, header = {.arena = arena};
  rp_write_object(&object, settings.format, name, program, &compiler->target);
  append_header(&header, name, program, compiler->target.name);
  rp_program_release(program);
  rp_write_text(settings.output, &object);
  rp_write_text(header_path, &header);
}

const rp_command rp_compile_command = {
    "compile",
    "FILE -o OUT",
    "write an object file and a C header",
    "Compiles the program to an object file, and writes a header that declares it as a C "
    "function.\n",
    "  redpoll compile model.mlir -o model.o\n"
    "  cc app.c model.o $(redpoll runtime-path) -lm -lpthread\n",
    {options},
    compile,
};
