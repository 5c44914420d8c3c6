#include "cli/inputs/recipe.h"

#include <cjson/cJSON.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/inputs/literal.h"
#include "cli/links.h"
#include "cli/media/load.h"
#include "cli/terminal.h"

enum { MAX_PARAMETERS = 8 };

// What a parameter's shape suggests. A size is negative if any will do.
typedef struct Layout {
    int64_t sizes[2]; // the height and width, or the length
    int channels;
    bool is_planar;
    bool lacks_channel_axis;
    int batch_axes;
} Layout;

static bool could_be_one(int64_t size) { return size < 0 || size == 1; }
static bool could_be_channels(int64_t size) { return size == 1 || size == 3 || size == 4; }

static bool guess_picture(const tl_tensor *wanted, Layout *layout) {
    int rank = wanted->rank;
    if (rank < 2) {
        return false;
    }
    const int64_t *last = wanted->dims + rank - 1;
    bool is_packed = rank > 2 && could_be_channels(last[0]);
    layout->is_planar = !is_packed && rank > 2 && (could_be_channels(last[-2]) || rank > 3);
    layout->lacks_channel_axis = !is_packed && !layout->is_planar;
    int64_t channels = is_packed ? last[0] : layout->is_planar ? last[-2] : 1;
    layout->channels = channels < 0 ? 3 : could_be_channels(channels) ? (int)channels : 0;
    layout->sizes[0] = last[-1 - is_packed];
    layout->sizes[1] = last[-is_packed];
    layout->batch_axes = rank - 3 + layout->lacks_channel_axis;
    // A matrix with any number of rows is a batch of vectors.
    bool is_batch = rank == 2 && layout->sizes[0] < 0 && layout->sizes[1] >= 0;
    return layout->channels && !is_batch && layout->sizes[0] && layout->sizes[0] != 1 &&
           layout->sizes[1] && layout->sizes[1] != 1;
}

static bool guess_recording(const tl_tensor *wanted, Layout *layout) {
    int rank = wanted->rank;
    layout->lacks_channel_axis = rank < 2 || wanted->dims[rank - 1] != 1;
    layout->batch_axes = rank - 2 + layout->lacks_channel_axis;
    layout->sizes[0] = rank ? wanted->dims[layout->batch_axes] : 0;
    // A short last axis more likely holds channels or features.
    return dtype_is_float(wanted->dtype) && (layout->sizes[0] < 0 || layout->sizes[0] > 8);
}

static bool guess_layout(const Media *media, const tl_tensor *wanted, Layout *layout) {
    bool is_known = wanted->dtype != TL_BOOL && wanted->dtype != TL_INT8 &&
                    wanted->dtype != TL_UTF8 &&
                    (is_picture(media) ? guess_picture : guess_recording)(wanted, layout);
    for (int axis = 0; is_known && axis < layout->batch_axes; axis++) {
        is_known = could_be_one(wanted->dims[axis]);
    }
    return is_known;
}

typedef struct Recipe {
    FILE *stream;
    char *variable;
    tl_dtype dtype; // that the variable has so far
    bool is_incomplete;
} Recipe;

// Starts a line that binds the variable anew.
static void apply(const Recipe *recipe, const char *operator) {
    fprintf(recipe->stream, "      let %s = %s(%s", recipe->variable, operator, recipe->variable);
}

static void cast(Recipe *recipe, tl_dtype dtype, const char *ending) {
    apply(recipe, "cast");
    fprintf(recipe->stream, ", dtype=\"%s\")%s\n", tl_dtype_name(dtype), ending);
    recipe->dtype = dtype;
}

static void write_resize(const Recipe *recipe, const int64_t sizes[2]) {
    apply(recipe, "image.resample");
    // One size that is free follows the other, within a bound that no picture reaches.
    fprintf(recipe->stream,
            ", [%" PRId64 ", %" PRId64 "], axis=[0, 1], sizing=\"%s\",\n"
            "        mode=\"linear\", antialias=True, exclude_outside=True);\n",
            sizes[0] < 0 ? MAX_SIDE : sizes[0], sizes[1] < 0 ? MAX_SIDE : sizes[1],
            sizes[0] < 0 || sizes[1] < 0 ? "not_larger" : "stretch");
}

static void write_picture_steps(Recipe *recipe, const Layout *layout, tl_dtype wanted) {
    if (layout->sizes[0] >= 0 || layout->sizes[1] >= 0) {
        write_resize(recipe, layout->sizes);
    }
    if (dtype_is_float(wanted)) {
        cast(recipe, TL_FLOAT32, " / 255f;  // then any mean and deviation");
    } else if (layout->channels == 1) {
        cast(recipe, TL_FLOAT32, " + 0.5f;  // so that the next cast rounds");
    }
    if (layout->channels == 1) {
        apply(recipe, "sum");
        fprintf(recipe->stream, " * [0.299f, 0.587f, 0.114f], axis=[2]%s);\n",
                layout->lacks_channel_axis ? "" : ", keepdims=True");
    }
    if (layout->is_planar) {
        apply(recipe, "transpose");
        fputs(", axes=[2, 0, 1]);\n", recipe->stream);
    }
}

static void write_recording_steps(const Recipe *recipe, const Layout *layout) {
    bool keeps_axis = !layout->lacks_channel_axis;
    apply(recipe, "mean");
    fprintf(recipe->stream, ", axis=[1]%s);\n", keeps_axis ? ", keepdims=True" : "");
    if (layout->sizes[0] >= 0) {
        apply(recipe, "nn.pad");
        fprintf(recipe->stream, ", 0f, pad_width=[[0, %" PRId64 "]%s]);\n", layout->sizes[0],
                keeps_axis ? ", [0, 0]" : "");
        apply(recipe, "strided_slice");
        fprintf(recipe->stream, ", begin=[0], end=[%" PRId64 "]);  // drops the rest\n",
                layout->sizes[0]);
    }
}

static void write_steps(Recipe *recipe, const Media *media, const Layout *layout, tl_dtype wanted) {
    if (is_picture(media)) {
        write_picture_steps(recipe, layout, wanted);
    } else {
        write_recording_steps(recipe, layout);
    }
    if (recipe->dtype != wanted) {
        cast(recipe, wanted, ";");
    }
    if (layout->batch_axes) {
        apply(recipe, "expand_dims");
        fprintf(recipe->stream,
                layout->batch_axes > 1 ? ", axis=0, num_newaxis=%d);\n" : ", axis=0);\n",
                layout->batch_axes);
    }
}

// For `free`, or NULL.
static char *variable_named(const char *name) {
    static const char PLAIN[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";
    bool is_plain = *name && !name[strspn(name, PLAIN)];
    cJSON *string = cJSON_CreateStringReference(name);
    char *quoted = cJSON_PrintUnformatted(string);
    char *variable;
    variable =
        !quoted || asprintf(&variable, "%%%s", is_plain ? name : quoted) < 0 ? NULL : variable;
    cJSON_free(quoted);
    cJSON_Delete(string);
    return variable;
}

// With `own_type` for the slot's, or as arguments if that is NULL.
static void write_parameters(Recipe *recipe, const Slots *slots, const Slot *own,
                             const char *own_type) {
    const char *separator = "";
    for (const Slot *slot = slots->items; slot < slots->items + slots->declared_count; slot++) {
        if (slot_is_stored(slots, slot)) {
            continue;
        }
        char *variable = variable_named(slot->name);
        recipe->is_incomplete |= !variable;
        fprintf(recipe->stream, "%s%s", separator, variable ? variable : "");
        if (own_type) {
            fprintf(recipe->stream, ": %s",
                    slot == own ? own_type : session_type_text(slots->session, slot->type));
        }
        free(variable);
        separator = ", ";
    }
}

// Whether a few lines can call the entry through --link.
static bool can_be_wrapped(const Slots *slots) {
    const Session *session = slots->session;
    bool can = strcmp(session->options.operands[0], "-") != 0 &&
               strcmp(tl_function_name(session->entry), "main") == 0 &&
               !links_find(&session->options, "model", strlen("model"));
    // A link passes neither default inputs nor new values for stored weights.
    for (const Slot *slot = slots->items; slot < slots->items + slots->count; slot++) {
        can &= !slot->value || !(slot->has_default || slot_is_stored(slots, slot));
    }
    size_t count = 0;
    for (size_t i = 0; i < tl_parameter_count(session->entry); i++) {
        const tl_type *type = tl_parameter_type(session->entry, i);
        tl_tensor tensor;
        can &= tl_type_view(session->vm, type, &tensor) == TL_OK && tensor.rank >= 0 &&
               !tl_type_is_optional(type);
        count += !tl_parameter_is_bound(session->entry, i);
    }
    return can && count <= MAX_PARAMETERS;
}

static void write_command(FILE *stream, const Options *options) {
    fprintf(stream, "  Save it as fit.tir, and run:\n    tvmlite run fit.tir --link model=%s",
            shell_word(options->operands[0]).text);
    for (size_t i = 0; i < options->link_count; i++) {
        const tl_link *link = &options->links[i];
        fprintf(stream, " --link %s=%s", shell_word(link->name).text, shell_word(link->path).text);
    }
    for (int i = 0; i < options->library_count; i++) {
        fprintf(stream, " --link %s", shell_word(options->libraries[i]).text);
    }
    for (int i = 0; i < options->given_count; i++) {
        fprintf(stream, " -%c %s", options->given[i].is_weight ? 'w' : 'i',
                shell_word(options->given[i].text).text);
    }
    fputc('\n', stream);
}

static void write_recipe(Recipe *recipe, const Slots *slots, const Slot *slot, const Media *media,
                         const Layout *layout, tl_dtype wanted) {
    FILE *stream = recipe->stream;
    const char *type = !is_picture(media)      ? "Tensor[(?, ?), float32]"
                       : layout->channels == 4 ? "Tensor[(?, ?, 4), uint8]"
                                               : "Tensor[(?, ?, 3), uint8]";
    fputs("  Nothing is resized or scaled unasked. Compare these steps with the model's manual:\n",
          stream);
    if (slot->has_default || !can_be_wrapped(slots)) {
        fprintf(stream, "      // with %s: %s\n", recipe->variable, type);
        write_steps(recipe, media, layout, wanted);
        return;
    }
    int rate = 0;
    if (!is_picture(media) && find_stated_rate(slots->session, &rate)) {
        fprintf(stream, "    #[property \"sample_rate\" = \"%d\"]%s\n", rate ? rate : 16000,
                rate ? "" : "  // a guess at the model's");
    }
    fputs("    extern def @model;\n    def @main(", stream);
    write_parameters(recipe, slots, slot, type);
    fputs(") {\n", stream);
    write_steps(recipe, media, layout, wanted);
    fputs("      @model(", stream);
    write_parameters(recipe, slots, slot, NULL);
    fputs(")\n    }\n", stream);
    write_command(stream, &slots->session->options);
}

void print_recipe(const Slots *slots, const Slot *slot, const Media *media,
                  const tl_tensor *wanted) {
    Layout layout = {0};
    if (!guess_layout(media, wanted, &layout)) {
        return;
    }
    char *text = NULL;
    size_t size;
    Recipe recipe = {open_memstream(&text, &size), variable_named(slot->name), media->dtype};
    if (recipe.stream && recipe.variable) {
        write_recipe(&recipe, slots, slot, media, &layout, wanted->dtype);
    }
    if (recipe.stream && fclose(recipe.stream) == 0 && text && !recipe.is_incomplete) {
        print_error(text);
    }
    free(recipe.variable);
    free(text);
}
